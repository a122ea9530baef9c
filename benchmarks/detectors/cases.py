"""A case is a family, and then any of `nms`, `dynamic`, `dynamo` and `qdq`, joined by `+`."""

CASES = [
    "yolov5n+nms",
    "yolov8n+nms",
    "yolov8n+dynamic",
    "yolov8n+nms+dynamic",
    "yolov8n+qdq",
    "yolov10n",
    "yolo11n-seg+nms",
    "yolo11n-pose+nms",
    "yolo11n-obb+nms",
    "yolo11n-seg+nms+dynamic",
    "fasterrcnn_resnet50_fpn",
    "maskrcnn_resnet50_fpn",
    "keypointrcnn_resnet50_fpn",
    "retinanet_resnet50_fpn",
    "fcos_resnet50_fpn",
    "ssd300_vgg16",
    "detr",
    "rtdetr",
]
