__import__("_etwire_probes").bind(globals(), 1); import time
def read(index):
    _etw_in(1025); index = index + 1; _etw_out(1025); return index
def rest():
    for _ in range( _etw_in(1026) and (2)):
        time.sleep_ms(5)
    _etw_out(1026)
