"""torch runs in a process of its own, and what it exports may be of any size."""

import functools
import importlib
import os
import signal
import threading
import time

import onnx
import pytest

from ilk.encoders import load_encoder, preparation
from ilk.encoders.torch.process import TorchProcess


def test_it_keeps_its_subject_and_passes_errors_on():
    process = TorchProcess(list)
    process.call(list.append, 1)
    process.call(print, flush=True)  # it must not get among the replies
    assert process.call(list.pop) == 1
    with pytest.raises(RuntimeError, match="IndexError: pop from empty list"):
        process.call(list.pop)


def test_it_cannot_import_faiss():
    with pytest.raises(RuntimeError, match="ModuleNotFoundError"):
        TorchProcess(functools.partial(str, "faiss")).call(importlib.import_module)


def test_a_crash_is_an_error_and_the_next_call_starts_again():
    process = TorchProcess(os.getpid)
    first = process.call(int)
    with pytest.raises(RuntimeError, match="process ended: Killed"):
        process.call(os.kill, signal.SIGKILL)
    assert process.call(int) != first


def test_ctrl_c_ends_the_process():
    process = TorchProcess(os.getpid)
    child = process.call(int)
    threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        process.call(time.sleep)  # for as many seconds as its id
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


@pytest.mark.slow
def test_a_forked_child_gets_a_process_of_its_own(run_python):
    script = """
import os, sys
from ilk.encoders.torch.process import TorchProcess
process = TorchProcess(os.getpid)
first = process.call(int)
if os.fork() == 0:
    sys.exit(process.call(int) == first)
assert os.wait()[1] == 0
assert process.call(int) == first
"""
    assert run_python(script).stderr == ""


def test_tracing_running_and_tuning_keep_torch_away_from_faiss(tiny_model, run_python, tmp_path):
    script = f"""
import sys, warnings, ilk
from ilk.encoders import preparation
warnings.simplefilter("ignore")
store = ilk.Store({str(tmp_path / "store")!r})
texts = [f"{{a}} {{b}} card" for a in "abcdefghijkl" for b in "abcdefghijkl"]
rows = texts, [str(text < "g") for text in texts]
store.build("tuned", *rows, encoder={str(tiny_model())!r}).tune(minutes=1e-9)
preparation.MIN_MEAN_COSINE = 1.1  # so that no traced graph will do
assert store.build("run", *rows, encoder={str(tiny_model(kind="electra"))!r}).classify(["a"])
print(*sorted({{"faiss", "torch"}}.intersection(sys.modules)))
"""
    done = run_python(script, ILK_CACHE=tmp_path / "cache")
    assert (done.stdout.split(), done.stderr) == (["faiss"], "")


def test_a_traced_graph_keeps_its_files_of_weights(
    tiny_model, own_cache, assert_parity, monkeypatch
):
    """torch writes such files only for a model of over 2 GiB; here they are made afterwards."""
    call = TorchProcess.call

    def as_if_huge(process, function, *args):
        if function is preparation.quantize:
            raise RuntimeError("out of memory")
        result = call(process, function, *args)
        if function is preparation.trace:
            graph = onnx.load(args[1])
            onnx.save(graph, args[1], save_as_external_data=True, all_tensors_to_one_file=False)
        return result

    monkeypatch.setattr(TorchProcess, "call", as_if_huge)
    encoder = load_encoder(str(folder := tiny_model(kind="electra")))
    assert encoder.model_config.backend == "float"
    assert_parity(encoder, folder, ["my card is lost", "refund"])


def test_a_compiled_graph_holds_no_weights_so_protobuf_sets_no_limit(model_folder, own_cache):
    folder = own_cache / load_encoder(str(model_folder)).spec.fingerprint
    tensors = onnx.load(folder / "model.onnx", load_external_data=False).graph.initializer
    assert max(len(tensor.raw_data) for tensor in tensors) <= 1024
