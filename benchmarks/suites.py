"""What is timed, and the goal for each suite."""

from typing import NamedTuple

from . import irregular, unseen
from .cases import (
    Case,
    batch_case,
    conv_case,
    cumsum_case,
    gather_case,
    head_cases,
    hessian_case,
    nms_cases,
    resize_case,
    sparse_cases,
    valid_counts_case,
    yolo_case,
)


class Suite(NamedTuple):
    cases: list[Case]
    reference: str  # the contender whose answers the others must give
    mean_goal: float | None = None
    least_goal: float | None = None
    unranked: tuple[str, ...] = ()  # peers that are shown, but are no part of the goal


_STOCK = "stock-relax", "stock-relay"  # its `take` checks nothing, and has its result in place
_DENSE = [
    hessian_case(*s)
    for s in ((65536, 64), (16384, 256), (4096, 768), (6000, 900), (2048, 2048), (2048, 4096))
]
_CONVOLUTIONS = [
    conv_case(8, 56, 64),
    conv_case(8, 56, 64, layout="NHWC"),
    conv_case(8, 28, 128),
    conv_case(16, 14, 256),
    conv_case(32, 7, 512),
]
_SKEWED = [
    *sparse_cases("power-law", 200_000, 200_000, 16, (1, 8, 64, 256)),
    *sparse_cases("heavy-first", 50_000, 50_000, 20, (1, 32, 128)),
]
_LOOKUPS = [
    gather_case(2 << 30, n, min(1 << 20, (128 << 20) // n)) for n in (16, 64, 100, 256, 1024)
]
_CROWD = {"count": 30_000, "objects": 1_000, "canvas": 2_000, "sizes": (30, 120)}
_MIXED = {"count": 30_000, "objects": 6_000, "canvas": 8_000, "sizes": (2, 1_000)}
_SCANS = [
    ((1 << 16,), 0),
    ((1 << 20,), 0),
    ((1 << 24,), 0),
    ((256, 256), 1),
    ((1000, 1000), 1),
    ((256, 256), 0),
    ((1000, 1000), 0),
    ((4096, 4096), 0),
]
_NMS = [
    *nms_cases("1k", 0.5, 10, count=1_000, objects=20, canvas=640, sizes=(30, 200)),
    *nms_cases(
        "6k proposals",
        0.7,
        5,
        count=6_000,
        objects=100,
        canvas=1_000,
        sizes=(30, 400),
        jitter=0.12,
    ),
    *nms_cases("30k crowded", 0.5, 20, **_CROWD),
    *nms_cases("100k small", 0.5, 20, count=100_000, objects=20_000, canvas=8_000, sizes=(8, 32)),
]

SUITES = {
    "nms": Suite(
        _NMS,
        "onnxruntime",
        mean_goal=8,
        least_goal=2,
    ),
    "nms-awkward": Suite(
        [
            *nms_cases("100 boxes", 0.5, count=100, objects=8, canvas=640, sizes=(30, 200)),
            *nms_cases(
                "1k, most kept", 0.5, count=1_000, objects=1_000, canvas=2_000, sizes=(30, 200)
            ),
            *nms_cases("30k crowded, IoU 0.3", 0.3, **_CROWD),
            *nms_cases("30k crowded, IoU 0.1", 0.1, **_CROWD),
            *nms_cases("30k of sizes 2 to 1000, IoU 0.5", 0.5, **_MIXED),
            *nms_cases("30k of sizes 2 to 1000, IoU 0.1", 0.1, **_MIXED),
        ],
        "onnxruntime",
    ),
    "heads": Suite(
        [
            case
            for head in ((8_400, 80), (25_200, 91))
            for threshold in (0.25, 0.01, 0.001)
            for case in head_cases(*head, threshold)
        ],
        "onnxruntime",
        mean_goal=3,
        least_goal=2,
    ),
    "post-processing": Suite(
        [
            yolo_case(*head, t)
            for head in (("yolov8", 8_400), ("yolov5", 25_200))
            for t in (0.25, 0.01)
        ],
        "onnxruntime",
        least_goal=3,
    ),
    "valid-counts": Suite(
        [
            valid_counts_case(batch, anchors, valid)
            for batch, anchors in (
                (1, 2_000),
                (1, 25_000),
                (1, 120_000),
                (16, 8_732),
                (16, 120_000),
            )
            for valid in (0.02, 0.5)
        ],
        "numpy",
        mean_goal=2,
        least_goal=1,
    ),
    "cumsum": Suite(
        [cumsum_case(*scan, dtype) for dtype in ("int32", "float32") for scan in _SCANS],
        "numpy",
        mean_goal=2,
        least_goal=1,
    ),
    "resize": Suite(
        [
            resize_case("uint8", (1, 720, 1280, 3), (416, 416)),
            resize_case("uint8", (1, 720, 1280, 3), (360, 640)),
            resize_case("uint8", (1, 1080, 1920, 3), (720, 1280)),
            resize_case("uint8", (1, 1080, 1920, 3), (607, 1079)),
            *(resize_case("uint8", (1, 1080, 1920, c), (540, 960)) for c in (1, 3, 4)),
            *(resize_case("uint8", (1, 1080, 1920, c), (360, 640)) for c in (1, 3, 4)),
            *(resize_case("uint8", (1, 1080, 1920, c), (224, 224)) for c in (1, 3, 4)),
            resize_case("uint8", (1, 2160, 3840, 3), (1080, 1920)),
            resize_case("uint8", (1, 3000, 4000, 3), (1200, 1600)),
            resize_case("uint8", (1, 3000, 4000, 3), (128, 171)),
            resize_case("uint8", (1, 1080, 1920, 3), (384, 640), "NCHW"),
            resize_case("float32", (8, 480, 640, 3), (224, 224)),
            resize_case("float32", (8, 480, 640, 3), (224, 224), "NCHW"),
            resize_case("float32", (32, 256, 256, 3), (128, 128)),
            resize_case("float32", (32, 256, 256, 3), (128, 128), "NCHW"),
        ],
        "tensorflow",
        mean_goal=4,
        least_goal=1,
    ),
    "resize-awkward": Suite(
        [
            resize_case("uint8", (1, 64, 64, 3), (32, 32)),
            resize_case("uint8", (1, 100, 150, 3), (37, 51)),
            resize_case("uint8", (1, 480, 640, 3), (1080, 1440)),
            resize_case("uint8", (1, 1080, 1920, 3), (1079, 1919)),
            resize_case("uint8", (1, 4001, 6007, 3), (1000, 1500)),
            resize_case("uint8", (1, 3000, 4000, 3), (1, 1)),
            resize_case("uint16", (1, 1080, 1920, 1), (540, 960)),
            resize_case("uint16", (1, 1080, 1920, 3), (607, 1079)),
            resize_case("float32", (1, 1080, 1920, 1), (540, 960)),
            resize_case("float32", (4, 56, 56, 256), (20, 20)),
            resize_case("float32", (4, 56, 56, 256), (20, 20), "NCHW"),
            resize_case("float64", (1, 1080, 1920, 1), (300, 500)),
        ],
        "tensorflow",
    ),
    "sparse": Suite(
        [
            *_SKEWED,
            *sparse_cases("uniform", 100_000, 100_000, 10, (1, 4, 16, 100)),
            *sparse_cases("pruned", 3072, 768, 77, (1, 32, 256)),
            *sparse_cases("pruned", 3072, 768, 77, (8, 128), "X @ S.T"),
            *sparse_cases("pruned", 3072, 768, 77, (64,), "X @ S"),
            *sparse_cases("power-law", 200_000, 200_000, 16, (1, 16, 64), "S.T @ X"),
        ],
        "scipy",
        mean_goal=2.5,
        least_goal=1,
    ),
    "sparse-awkward": Suite(
        [
            *sparse_cases("uniform", 100, 100, 5, (1, 16)),
            *sparse_cases("uniform", 2708, 2708, 4, (1, 7, 300)),
            *sparse_cases("uniform", 1_000_000, 1_000_000, 1, (1, 3)),
            *sparse_cases("pruned", 1024, 1024, 512, (1, 2, 48)),
            *sparse_cases("uniform", 5000, 500_000, 20, (1, 32), "S.T @ X"),
            *sparse_cases("uniform", 50_000, 50_000, 10, (3, 64), "X @ S.T"),
        ],
        "scipy",
    ),
    "gather": Suite(_LOOKUPS, "numpy", mean_goal=2, least_goal=1.3, unranked=_STOCK),
    "hessian": Suite(_DENSE, "numpy", mean_goal=1.2),
    "conv-hessian": Suite(_CONVOLUTIONS, "numpy", least_goal=2.5),
    "hessian-awkward": Suite(
        [
            hessian_case(128, 768),
            hessian_case(100_000, 10),
            conv_case(1, 7, 512),
            conv_case(8, 112, 16),
            conv_case(8, 224, 3, taps=7, stride=2),
            conv_case(8, 56, 64, stride=2),
            conv_case(8, 28, 256, taps=1),
            conv_case(8, 28, 32, taps=5),
            conv_case(8, 28, 128, groups=32),
            conv_case(8, 56, 96, groups=96),
        ],
        "numpy",
        least_goal=1,
    ),
    "hostile": Suite(unseen.HOSTILE, "onnxruntime", least_goal=1),
    "odd": Suite(unseen.ODD, "numpy"),
    "gather-small": Suite(
        [
            gather_case(64 << 10, 64, 16),
            gather_case(64 << 10, 4, 10_000),
            gather_case(1 << 20, 32, 1_000),
            gather_case(1 << 20, 512, 2_000),
            gather_case(16 << 20, 128, 100_000),
            gather_case(96 << 20, 3072, 512),
            gather_case(256 << 20, 4, 1 << 22),
        ],
        "numpy",
        least_goal=1,
        unranked=_STOCK,
    ),
}

# On a GPU every case must reach the goal. The answers to give are this package's on the CPU.
SUITES |= {
    name: Suite(cases, reference, mean_goal=goal, least_goal=1.2)
    for name, reference, goal, cases in [
        (
            "roi-align",
            "torch",
            8,
            [
                irregular.roi_case(*case)
                for case in (
                    (100, 7, (50, 68), 0),
                    (100, 14, (50, 68), 2),
                    (300, 7, (100, 136), 2),
                    (1000, 7, (50, 68), 2),
                    (1000, 14, (50, 68), 0),
                    (1000, 7, (200, 272), 2),
                )
            ],
        ),
        (
            "topk",
            "torch",
            4,
            [
                irregular.topk_case(*case)
                for case in (
                    ((1, 10**6), 100),
                    ((1, 10**6), 900),
                    ((256, 1000), 5),
                    ((8192, 1000), 5),
                )
            ],
        ),
        (
            "rotated-nms",
            "openvino",
            30,
            [irregular.rotated_nms_case(n) for n in (1000, 8000, 50_000)],
        ),
        (
            "deform-conv",
            "torch",
            2.5,
            [irregular.deform_case(*c) for c in ((64, 112), (128, 56), (256, 28))],
        ),
        (
            "grid-sample",
            "torch",
            2.5,
            [
                *(
                    irregular.flow_case(*shape)
                    for shape in ((3, 720, 1280), (32, 192, 256), (128, 48, 64))
                ),
                *(irregular.attention_case(*case) for case in ((300, 80), (300, 20), (8400, 80))),
            ],
        ),
        (
            "frames",
            "openvino",
            3,
            [
                irregular.frame_case(*case)
                for case in (
                    ("resize", (640, 640)),
                    ("resize", (224, 224)),
                    ("letterbox", (640, 640)),
                    ("letterbox", (416, 416)),
                )
            ],
        ),
        (
            "argsort",
            "torch",
            2,
            [irregular.argsort_case(*s) for s in ((1000,), (30_000,), (10**6,), (2000, 100))],
        ),
        (
            "iou",
            "torch",
            2,
            [
                irregular.iou_case(operator, *shape)
                for operator in ("box_iou", "box_iou_rotated")
                for shape in ((20, 50), (100, 8000), (1000, 1000))
            ],
        ),
    ]
}
GPU_SUITES = {
    "nms": Suite(
        [
            *nms_cases("5k", 0.5, 10, count=5_000, objects=100, canvas=1_000, sizes=(30, 200)),
            *_NMS[2:],
        ],
        "cpu",
        least_goal=3,
    ),
    "nms-awkward": Suite([*_NMS[:2], *SUITES["nms-awkward"].cases], "cpu"),
    "heads": Suite(
        [batch_case(batch, threshold) for batch in (1, 32) for threshold in (0.25, 0.01, 0.001)],
        "cpu",
        least_goal=5,
    ),
    "valid-counts": Suite(SUITES["valid-counts"].cases, "cpu", least_goal=2),
    "cumsum": Suite(
        [
            cumsum_case(*scan, dtype)
            for dtype in ("int32", "float32")
            for scan in [
                *_SCANS[1:3],
                ((1 << 27,), 0),
                _SCANS[4],
                ((4096, 4096), 1),
                ((1 << 19, 32), 1),
                *_SCANS[6:],
            ]
        ],
        "cpu",
        least_goal=0.9,
    ),
    "resize": Suite(
        [
            *(
                resize_case("uint8", (32, 1080, 1920, 3), size)
                for size in ((720, 1280), (607, 1079), (540, 960), (360, 640), (224, 224))
            ),
            resize_case("uint8", (32, 1080, 1920, 3), (384, 640), "NCHW"),
            resize_case("uint8", (1, 1080, 1920, 3), (384, 640)),
            resize_case("float16", (16, 1080, 1920, 3), (384, 640), "NCHW"),
            resize_case("float32", (16, 1080, 1920, 3), (384, 640), "NCHW"),
            resize_case("float32", (16, 1080, 1920, 3), (540, 960)),
            resize_case("float32", (16, 1080, 1920, 3), (224, 224)),
        ],
        "cpu",
        least_goal=2,
    ),
    "irregular": Suite(
        [
            case
            for name in (
                "roi-align",
                "topk",
                "rotated-nms",
                "deform-conv",
                "grid-sample",
                "frames",
                "argsort",
                "iou",
            )
            for case in SUITES[name].cases[::2]
        ],
        "cpu",
    ),
    "sparse": Suite(_SKEWED, "cpu", least_goal=1.5),
    "gather": Suite(_LOOKUPS[::2], "cpu"),
    "hessian": Suite([*_DENSE[::2], *_CONVOLUTIONS[::2]], "cpu"),
}
