import asyncio
async def blink():
    await asyncio.Event().wait()
async def main():
    asyncio.create_task(blink())
    await asyncio.sleep(60)
asyncio.run(main())
