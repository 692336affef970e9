# The demo and the benchmarks.

.PHONY: demo demo-model bench
demo: all ## Classify a picture through the daemon, with the bundled model
	@demo/run.sh $(OUT)

demo-model: deps-models ## Train the demo's model again
	@$(INFERD_CACHE)/venv-models/bin/python demo/train.py

bench: all $(OUT)/bench/round_trip deps-bench ## Race ONNX Runtime and OpenVINO (ARGS='--help' lists the scenarios)
	@PYTHONPATH=client/python:tests OPENBLAS_NUM_THREADS=1 $(INFERD_CACHE)/venv-bench/bin/python -m bench $(ARGS)
