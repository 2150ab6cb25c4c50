"""Do one step for one contender in a fresh process: `worker.py JOB.json RESULT.json`."""

import json
import re
import resource
import sys
import time
from pathlib import Path

import adapters


def prepare(adapter):
    adapter.prepare()
    return {}


def build(adapter, texts, labels):
    adapter.before_build()
    start = time.perf_counter()
    adapter.build(texts, labels)
    return {"build_s": time.perf_counter() - start}


def serve(adapter, warm_up, singles, batch, untimed, labels, out_of_scope):
    """Time the answers; with `out_of_scope`, score them too. No timed text is seen twice."""
    start = time.perf_counter()
    adapter.load()
    result = {"build_s": time.perf_counter() - start} if adapter.builds_on_load else {}
    adapter.predict(warm_up[:1])
    result["first_answer_at"] = time.time()
    adapter.predict(warm_up[1:])

    outputs, seconds = [], []
    for texts in [*([text] for text in singles), batch]:
        start = time.perf_counter()
        outputs.append(adapter.predict(texts))
        seconds.append(time.perf_counter() - start)
    result |= {
        "texts_per_s": len(batch) / seconds.pop(),
        "single_s": seconds,
        "memory_mb": peak_memory() / 1e6,
    }
    if out_of_scope:
        if untimed:
            outputs.append(adapter.predict(untimed))
        answers, evidence = ([row for output in outputs for row in output[i]] for i in (0, 1))
        texts = singles + batch + untimed
        result["scores"] = adapter.score(texts, labels, answers, evidence, out_of_scope)
    return result


def peak_memory():
    """In bytes. On Linux `ru_maxrss` starts at the parent's peak, so ask the kernel instead."""
    if sys.platform == "linux":
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[1]).read_text())
    adapter = getattr(adapters, job["adapter"])(job["settings"], job["prepared"], job["folder"])
    step = {"prepare": prepare, "build": build, "serve": serve}[job["step"]]
    Path(sys.argv[2]).write_text(json.dumps(step(adapter, **job["arguments"])))
