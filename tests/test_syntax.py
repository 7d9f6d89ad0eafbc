import gc
import time
from concurrent.futures import ThreadPoolExecutor

from firstbad.system import syntax


def test_threads_parse_at_once_even_if_the_collector_switches_between_them():
    text = repr([{"a": [n]} for n in range(500)])

    def at_depth(depth):
        return at_depth(depth - 1) if depth else len(syntax.literal(text)) + len(syntax.parse(text).body)

    gc.callbacks.append(switch := lambda *_: time.sleep(0.0001))
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(at_depth, range(12))) == {501}
    finally:
        gc.callbacks.remove(switch)
