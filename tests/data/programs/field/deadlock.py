import asyncio
bus_lock, log_lock = asyncio.Lock(), asyncio.Lock()
async def measure():
    async with bus_lock:
        await asyncio.sleep(0.01)
        async with log_lock:
            pass
async def store():
    async with log_lock:
        await asyncio.sleep(0.3)
        async with bus_lock:
            pass
async def blink():
    while True:
        await asyncio.sleep(0.05)
async def main():
    await asyncio.gather(measure(), store(), blink())
asyncio.run(main())
