import alarm, time
def join_network():
    time.sleep(0.06)
def measure():
    time.sleep(0.02)
def publish():
    time.sleep(0.04)
join_network()
measure()
publish()
alarm.exit_and_deep_sleep_until_alarms(alarm.time.TimeAlarm(monotonic_time=time.monotonic() + 1))
