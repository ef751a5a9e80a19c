"""Makes Apache TVM load `.o` and `.tar` files through orclink, where it would run a compiler."""

import sys

__all__ = ["disable", "enable"]


def enable() -> None:
    """Route `tvm.runtime.load_module` through orclink, here and in workers that TVM starts later.

    That covers the RPC server and MetaSchedule's runners. A tar that holds source still goes to
    the compiler. This may be called twice, and may be passed as a worker's initializer.
    """
    from ._tvm_hooks import install

    install()


def disable() -> None:
    """Undo `enable`. Loaded modules keep working, and running workers stay as they are."""
    if "orclink._tvm_hooks" in sys.modules:  # Otherwise there is no need to import TVM.
        from ._tvm_hooks import uninstall

        uninstall()
