"""The peer of `service.py`: FastAPI, fastembed and logistic regression, as one would write it."""

import os
import sys
from pathlib import Path

from fastapi import FastAPI
from pydantic import BaseModel

sys.path.insert(0, str(Path(__file__).with_name("peers")))
import adapters

adapters.CORES = int(os.environ["PEER_THREADS"])
model = adapters.FastEmbed({"batch_size": 16}, os.environ["PEER_ENCODER"], os.environ["PEER_HEAD"])
model.load()
app = FastAPI()


class Request(BaseModel):
    texts: list[str]


@app.post("/v1/collections/{name}/classify")
def classify(name: str, request: Request):
    labels = model.predict(request.texts)[0].tolist()
    return {
        "results": [{"text": t, "label": n} for t, n in zip(request.texts, labels, strict=True)]
    }


@app.get("/readyz")
def readyz():
    return {"status": "ready"}
