"""Schedules for tvm_vision_ops, one package per kind of target."""
