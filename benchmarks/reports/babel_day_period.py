"""The afternoon in European Portuguese is written as p.m."""

import datetime

from babel.dates import format_datetime

period = format_datetime(datetime.datetime(2020, 5, 4, 15), "a", locale="pt_PT")
assert period == "da tarde", period
