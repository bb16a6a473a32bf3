import time


def best_times(contenders, rounds=2, seconds=0.2):
    """Each one's shortest time. They take turns, so that a busy moment of the machine hits them alike."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(0.1)  # Some engines' idle threads spin for a while.
            deadline, calls = time.perf_counter() + seconds, 0
            while (start := time.perf_counter()) < deadline or calls < 2:
                call()
                best[name], calls = min(best[name], time.perf_counter() - start), calls + 1
    return best
