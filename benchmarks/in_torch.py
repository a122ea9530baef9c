"""Hessians as GPTQ's reference computes them, on either device."""


def hessian(x):
    return (x.mT @ x).mul_(2 / x.shape[-2])


def conv2d_hessian(x, taps, options):
    from torch.nn.functional import unfold

    stride, padding, groups, layout = options.values()
    planes = x if layout == "NCHW" else x.permute(0, 3, 1, 2)
    patches = unfold(planes, taps, padding=padding, stride=stride).transpose(0, 1).flatten(1)
    return hessian(patches.unflatten(0, (groups, -1)).squeeze(0).mT)
