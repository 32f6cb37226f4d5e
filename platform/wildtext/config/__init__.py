"""Validated schemas of models, pipelines and recipes. None of them imports torch."""
