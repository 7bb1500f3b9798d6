"""The explorer as a page: in a notebook, or served on loopback."""

import os
from typing import Any

import panel as pn
import xarray as xr

from rfcube.query.opening import is_as_opened, open_sound
from rfcube.views.explorer.page import Explorer
from rfcube.views.explorer.source import Source

_FOLLOW_MILLISECONDS = 3000


def _page(source: Source) -> Any:
    explorer = Explorer(source)
    if source.location:
        pn.state.add_periodic_callback(explorer.follow, _FOLLOW_MILLISECONDS)
    return explorer.layout()


def in_notebook(cube: xr.Dataset) -> Any:
    pn.extension()
    return _page(Source(cube, follow=is_as_opened(cube)))


def serve(store: str | os.PathLike[str], port: int, browser: bool) -> None:
    """Serve the explorer on loopback until interrupted."""
    from bokeh.server.util import bind_sockets

    cube = open_sound(store)
    sockets, port = bind_sockets("127.0.0.1", port)  # to learn a free port's number
    for socket in sockets:
        socket.close()
    origins = [f"{host}:{port}" for host in ("127.0.0.1", "localhost")]
    server = pn.serve(
        lambda: _page(Source(cube, follow=True)),
        address="127.0.0.1",
        port=port,
        websocket_origin=origins,
        title="rfcube",
        show=browser,
        verbose=False,
        start=False,
    )
    server.start()
    print(f"Exploring at http://{origins[0]}/ until Ctrl-C", flush=True)
    server.io_loop.start()
