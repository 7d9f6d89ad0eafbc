"""An empty form field no longer gets its default."""

from typing import Optional

from fastapi import FastAPI, Form
from fastapi.testclient import TestClient

app = FastAPI()


@app.post("/")
def order(litres: Optional[int] = Form(None)):
    return {"litres": litres}


response = TestClient(app).post("/", data={"litres": ""})
assert response.status_code == 200, response.status_code
