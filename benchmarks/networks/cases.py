"""The networks, each with the side of its square input."""

MAIN = {
    "yolov8n": 640,
    "yolov5s": 640,
    "yolo11n": 640,
    "resnet18": 224,
    "resnet50": 224,
    "mobilenet_v2": 224,
    "mobilenet_v3_large": 224,
    "ssdlite": 320,
    "unet": 256,
    "detr": 640,
}
# The defaults were not chosen on these.
OTHERS = {
    "efficientnet_b0": 240,
    "regnet_y_400mf": 224,
    "shufflenet_v2_x1_0": 224,
    "squeezenet1_1": 227,
    "densenet121": 192,
    "convnext_tiny": 224,
    "yolov10n": 416,
}
NETWORKS = MAIN | OTHERS
