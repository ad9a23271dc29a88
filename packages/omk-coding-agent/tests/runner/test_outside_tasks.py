"""The runtime, called from where anyio cannot be: a thread, or a callback of the event loop."""

import asyncio
import threading

import anyio
import pytest


def from_a_callback(act):
    asyncio.get_running_loop().call_soon(act)


def from_a_thread(act):
    threading.Thread(target=act).start()


@pytest.mark.parametrize("has_sniffio", [True, False])
@pytest.mark.parametrize("outside", [from_a_callback, from_a_thread])
def test_work_messages_and_an_abort_arrive_from_outside_any_task(
    rig, monkeypatch, outside, has_sniffio
):
    if has_sniffio:
        pytest.importorskip("sniffio")
    else:
        monkeypatch.setattr("anyio._core._eventloop.sniffio", None, raising=False)
    extensions = []

    async def main():
        async with rig.open(["Heard."], extensions=[extensions.append]) as omk:
            spawned, settled = asyncio.Event(), asyncio.Event()

            async def work():
                spawned.set()

            outside(lambda: omk.spawn(work))
            await spawned.wait()
            omk.subscribe(lambda event: settled.set() if event.type == "prompt_settled" else None)
            outside(lambda: extensions[0].send_user_message("A file has changed."))
            await settled.wait()
            async with omk.exclusive() as scope:
                outside(omk.abort)
                await anyio.sleep_forever()
            return omk.last_result.text, scope.cancelled_caught

    assert asyncio.run(asyncio.wait_for(main(), 30)) == ("Heard.", True)
