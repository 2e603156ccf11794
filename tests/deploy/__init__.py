"""Tests of the chart, the image and the installed package."""
