"""The vision models that people deploy, quantized and in f32."""

from benchmarks import models
from benchmarks.model_table import ModelTable

TABLE = ModelTable("Vision models", models.VISION + models.VISION_IN_F32, models.deployed)
