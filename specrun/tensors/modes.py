"""The bases of specrun's dispatch modes, which see each operation of torch's."""

from torch.utils._python_dispatch import TorchDispatchMode


class ReferenceMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Surrounds a reference."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports dynamo at the first operation, which takes seconds."""
        return False


class CallMode(ReferenceMode):  # type: ignore[no-untyped-call]
    """May also surround the code under test."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise `torch.compile` compiles nothing while the mode is on."""
        return True
