import supervisor, time
def join_network():
    time.sleep(0.06)
def measure():
    time.sleep(0.02)
def publish():
    time.sleep(0.04)
join_network()
measure()
publish()
supervisor.reload()
