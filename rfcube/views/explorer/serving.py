"""The explorer as a page: in a notebook, or served on loopback."""

import gc
import os
from typing import Any
from urllib.parse import urlencode

import panel as pn
import xarray as xr
from bokeh.models import CustomJS, Spacer

from rfcube.errors import RfcubeError
from rfcube.query.opening import is_as_opened, open_sound
from rfcube.store.files import cause_of
from rfcube.views.explorer.choices import Address
from rfcube.views.explorer.page import Explorer
from rfcube.views.explorer.source import Source

_FOLLOW_MILLISECONDS = 3000
# In place, where Panel's own Location would leave a step of history for each move of a slider.
_WRITE_ADDRESS = "history.replaceState(null, '', '?' + holder.tags[0])"
_SAY_STOPPED = """
for (const model of holder.document.all_models)
    if ("disabled" in model.properties) model.setv({disabled: true}, {sync: false})
for (const part of document.body.children) part.style.opacity = 0.5
const note = document.createElement("p")
note.role = "alert"
note.style = "position: sticky; top: 0; z-index: 1000; margin: 0; padding: 12px; background: #fdd"
note.textContent = `The server has stopped or cannot be reached, so this page no longer changes. \
Run rfcube explore again with --port ${port} and reload: the address holds this view.`
document.body.prepend(note)
"""


def _following(explorer: Explorer) -> Any:
    if explorer.source.location:
        pn.state.add_periodic_callback(explorer.follow, _FOLLOW_MILLISECONDS)
    return explorer.layout()


def in_notebook(cube: xr.Dataset) -> Any:
    pn.extension(inline=True)  # so that the page needs no other host
    return _following(Explorer(Source(cube, follow=is_as_opened(cube))))


def _served(source: Source, port: int) -> Any:
    """One visitor's page, which starts from its address and keeps that current."""
    given = pn.state.session_args.items()
    explorer = Explorer(source, {k: [x.decode(errors="replace") for x in v] for k, v in given})
    holder, document = Spacer(), pn.state.curdoc
    assert document

    def hold(address: Address) -> None:
        holder.tags = [urlencode(address, doseq=True, safe="@,")]

    hold(explorer.address)
    explorer.on_address = hold
    holder.js_on_change("tags", write := CustomJS(args={"holder": holder}, code=_WRITE_ADDRESS))
    document.js_on_event("document_ready", write)
    stopped = CustomJS(args={"holder": holder, "port": port}, code=_SAY_STOPPED)
    document.js_on_event("connection_lost", stopped)
    (layout := _following(explorer)).append(holder)
    return layout


def serve(store: str | os.PathLike[str], port: int, browser: bool) -> None:
    """Serve the explorer on loopback until interrupted."""
    from bokeh.server.util import bind_sockets

    try:
        sockets, port = bind_sockets("127.0.0.1", port)  # to learn a free port's number
    except OSError as error:
        raise RfcubeError(
            f"cannot serve on port {port}: {cause_of(error)}; leave out --port for a free one"
        ) from None
    for socket in sockets:
        socket.close()
    source = Source(open_sound(store), follow=True)
    origins = [f"{host}:{port}" for host in ("127.0.0.1", "localhost")]
    server = pn.serve(
        lambda: _served(source, port),
        address="127.0.0.1",
        port=port,
        websocket_origin=origins,
        title=f"{source.name} · rfcube",
        show=browser,
        verbose=False,
        start=False,
        location=False,
    )
    server.start()
    gc.freeze()  # or the collector's walk over the libraries stalls every few redraws
    print(f"Exploring at http://{origins[0]}/ until Ctrl-C", flush=True)
    server.io_loop.start()
