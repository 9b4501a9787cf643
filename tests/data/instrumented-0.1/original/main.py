import asyncio
import time

import sensor


def readings(count):
    for index in range(count):
        yield sensor.read(index)


def total():
    return sum(readings(5))


def careful():
    try:
        return sensor.read(None)
    except TypeError:
        return "caught"
    finally:
        sensor.rest()


async def blink():
    for _ in range(3):
        await asyncio.sleep_ms(1)


async def block():
    time.sleep_ms(40)


async def main():
    await asyncio.gather(blink(), block())


print(total(), careful())
asyncio.run(main())
