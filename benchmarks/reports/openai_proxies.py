"""A client cannot be made (no request is sent)."""

import openai

openai.OpenAI(api_key="unused", base_url="http://127.0.0.1/v1")
