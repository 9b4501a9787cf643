with __import__("_etwire_probes").bind(globals(), 0) and _etw_end_if_raised: __import__("_etwire_probes").bind(globals(), 0); import asyncio
with _etw_end_if_raised: import time
with __import__("_etwire_probes").bind(globals(), 0) and _etw_main:
 import sensor

 def readings(count):
  with _etw_start(1027, 1) as _etw_f:
      for index in range(count):
          _etw_f.resume((yield _etw_f.pause(( sensor.read(index)))))


 def total():
     _etw_in(1024); _etw_r = sum(readings(5)); _etw_out(1024); return _etw_r

 def careful():
  with _etw_call(1028):
      try:
          return sensor.read(None)
      except TypeError:
          _etw_caught(1028); return "caught"
      finally:
          _etw_caught(1028); sensor.rest()

 async def blink():
  with _etw_start(1029, -2) as _etw_f:
      for _ in range(3):
          _etw_f.resume((await _etw_f.delegate( asyncio.sleep_ms(1))))


 async def block():
     with _etw_start(1030, -3) as _etw_f: time.sleep_ms(40)


 async def main():
     with _etw_start(1031, -4) as _etw_f: _etw_f.resume((await _etw_f.delegate( asyncio.gather(blink(), block()))))


 print(total(), careful())
 asyncio.run(main())
