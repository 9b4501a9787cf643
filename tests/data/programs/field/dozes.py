import alarm, time
def measure():
    return sum(range(1000))
for _ in range(2):
    measure()
    alarm.light_sleep_until_alarms(alarm.time.TimeAlarm(monotonic_time=time.monotonic() + 3))
