import asyncio
async def fetch():
    await asyncio.sleep(0.05)
    return bytearray(9000000)
async def main():
    asyncio.create_task(fetch())
    for _ in range(10):
        await asyncio.sleep(0.05)
asyncio.run(main())
