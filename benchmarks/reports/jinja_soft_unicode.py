"""Jinja 2 cannot be imported."""

import jinja2

assert jinja2.Template("{{ 1 + 1 }}").render() == "2"
