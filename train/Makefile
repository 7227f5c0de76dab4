# Trains and exports weights. Run it from the repository's root, and again to resume:
#   make -f train/Makefile DATA=DIR [RECIPES=gpu] [all | open | labels]
# With -j2, runs that share no stage go side by side.
MMDN_RT ?= mmdn-rt
# `shipped` is what made the shipped files, on a CPU. `gpu` trains every model from scratch, and for far longer.
RECIPES ?= shipped
WEIGHTS := mmdn_rt/models/weights
# Further options for every run of training, such as --workers 6.
OPTIONS ?=
# A copy of the ResNet-18 that `accurate` starts from, for a host that cannot download it.
TRUNK ?=

.PHONY: all open labels
.SECONDARY:
.DELETE_ON_ERROR:
all: open runs/exported/fast runs/exported/accurate runs/exported/detector
open: runs/exported/open runs/exported/open_detector
labels: $(DATA)/labelled/research/mesh.npz

$(DATA)/labelled/%/mesh.npz:
	$(MMDN_RT) label train/labels/$*.toml --data $(DATA) --out $(@D)
$(DATA)/labelled/research/mesh.npz: | $(DATA)/labelled/open/mesh.npz

runs/%/done:
	$(MMDN_RT) train train/$(RECIPES)/$*.toml --data $(DATA) --out $(@D) $(OPTIONS)
	touch $@
runs/open_1/done runs/open_detector/done: | $(DATA)/labelled/open/mesh.npz

ifeq ($(RECIPES),shipped)
runs/open_2/done: | runs/open_1/done
runs/open/done: | runs/open_2/done
runs/0.2.0/%.safetensors:
	mkdir -p $(@D) && git show a9e640c:mmdn_rt/weights/$(@F) > $@
runs/accurate_1/done: | runs/0.2.0/accurate.safetensors
runs/accurate_1/done runs/fast_1/done: | runs/0.2.0/fast.safetensors $(DATA)/labelled/research/mesh.npz
runs/detector/done: | runs/0.2.0/detector.safetensors $(DATA)/labelled/research/mesh.npz
runs/fast_2/done: | runs/fast_1/done
runs/fast_3/done: | runs/fast_2/done
runs/fast/done: | runs/fast_3/done runs/accurate_2/done
runs/accurate_2/done: | runs/accurate_1/done
runs/accurate/done: | runs/accurate_2/done runs/fast/done
else
runs/open/done: | runs/open_1/done
runs/accurate/done: | runs/accurate_1/done
runs/accurate_1/done: override OPTIONS += $(if $(TRUNK),--set pretrained_trunk=$(TRUNK))
runs/accurate_1/done: | $(DATA)/labelled/research/mesh.npz
runs/fast/done: | runs/open/done runs/accurate_1/done
runs/detector/done: | runs/open_detector/done runs/accurate_1/done
endif

runs/exported/%: runs/%/done
	$(MMDN_RT) export runs/$*/$*.safetensors --no-engine --compact --out runs/$*/exported
	cp $(addprefix runs/$*/exported/$*,.onnx .int8.onnx .safetensors) $(WEIGHTS)
	mkdir -p $(@D) && touch $@
