import asyncio
bus_lock, work, stop, ready = asyncio.Lock(), asyncio.Event(), asyncio.Event(), asyncio.Event()
async def sensor():
    await ready.wait()
    while True:
        async with bus_lock:
            await asyncio.sleep(0.03)
async def answer():
    await work.wait()
async def worker():
    while True:
        await work.wait()
        work.clear()
async def main():
    for each in (sensor, sensor, worker):
        asyncio.create_task(each())
    ready.set()
    try:
        await asyncio.wait_for(answer(), 0.3)
    except asyncio.TimeoutError:
        pass
    await stop.wait()
asyncio.run(main())
