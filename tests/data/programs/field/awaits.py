import asyncio
reply = asyncio.Event()
async def ask_modem(number):
    if number < 10:
        reply.set()
    await reply.wait()
    reply.clear()
async def upload():
    for number in range(100):
        await ask_modem(number)
        await asyncio.sleep(0.02)
async def main():
    asyncio.create_task(upload())
    while True:
        await asyncio.sleep(0.05)
asyncio.run(main())
