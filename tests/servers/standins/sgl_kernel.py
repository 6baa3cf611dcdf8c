"""PyPI has this package only for CUDA. SGLang imports many of its kernels, and on plain torch calls none."""

import functools


def _refuse(name, *arguments, **keywords):
    raise NotImplementedError(f"the tests have no CPU kernel for sgl_kernel.{name}")


def __getattr__(name):
    if name[:2] == "__":
        raise AttributeError(name)
    return functools.partial(_refuse, name)
