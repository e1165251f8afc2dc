"""Draws the work that a call starts on other streams into the time between two events on the current one."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from specrun.backends.triton.timing import GpuClock
from specrun.backends.wrapping import replaced


class AllStreamsClock(GpuClock):
    def wait_for_device(self) -> None:
        torch.cuda.synchronize()

    @contextmanager
    def side_streams_joined(self, start: torch.cuda.Event) -> Iterator[None]:
        """Each stream that the code turns to waits for `start`, and afterwards the current stream waits for it.

        Without the first, a side stream would do its work early, while the current one is still clearing the cache.
        """
        own = torch.cuda.current_stream()
        others: dict[Any, Any] = {}

        def meet(stream: Any) -> None:
            key = (stream.device_index, stream.stream_id)
            # No event from outside a graph may be waited for while the graph is captured.
            if key in others or key == (own.device_index, own.stream_id) or torch.cuda.is_current_stream_capturing():
                return
            others[key] = torch.cuda.Stream(  # type: ignore[no-untyped-call]
                stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
            )
            others[key].wait_event(start)

        def meeting(original: Callable[..., Any]) -> Callable[..., Any]:
            def stand_in(stream: Any) -> Any:
                if stream is not None:
                    meet(stream)
                return original(stream)

            return stand_in

        stream_type: Any = torch.cuda.Stream
        with ExitStack() as hooks:
            for owner, name, stand_in in (
                (torch.cuda, "set_stream", meeting(torch.cuda.set_stream)),  # `with torch.cuda.stream(s)` calls it
                (torch.accelerator, "set_stream", meeting(torch.accelerator.set_stream)),
                (stream_type, "__enter__", meeting(stream_type.__enter__)),
            ):
                hooks.enter_context(replaced(owner, name, stand_in))
            yield
        for stream in others.values():
            own.wait_stream(stream)
