import asyncio
class Wlan:
    def isconnected(self): return False
wlan = Wlan()
async def connect():
    while not wlan.isconnected():
        await asyncio.sleep(0.1)
async def blink():
    while True:
        await asyncio.sleep(0.05)
async def main():
    asyncio.create_task(blink())
    await connect()
    print("up")
asyncio.run(main())
