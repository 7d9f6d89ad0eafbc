"""Notebooks as Jupyter saves them."""

import json
from pathlib import Path


def write_notebook(path, *cells, language="python"):
    def cell(kind, text):
        ran = {"outputs": [], "execution_count": None} if kind == "code" else {}
        return {"cell_type": kind, "metadata": {}, "source": text.splitlines(keepends=True)} | ran

    notebook = {
        "cells": [cell("markdown", "# Notes\n!not code"), *(cell("code", text) for text in cells)],
        "metadata": {"language_info": {"name": language}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    Path(path).write_text(json.dumps(notebook, indent=1), "utf-8")
    return Path(path)
