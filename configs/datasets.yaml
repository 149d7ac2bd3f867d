# The 16 datasets of ThermalGen's Table 1, with its counts. Where a dataset has one held-out
# split, that is `test` here, whatever its makers call it. The fields are described in
# dataset_curation/sources/catalogue.py.

boson-night: &satellite
  url: https://huggingface.co/datasets/xjh19972/ThermalGen-Dataset
  terms: &unchecked not checked; see the download page
  folders: stgl.*|thermalgen.*|datasets.preprocess
  expected: {train: 13011, val: 13011, test: 26568}
  map_group: thermalmappingBosonNight
  maps:
    - {thermal: 0, satellite: 0, split: test}
    - {thermal: 1, satellite: 0, split: train}
    - {thermal: 2, satellite: 0, split: test}
    - {thermal: 3, satellite: 0, split: train}
    - {thermal: 4, satellite: 0, split: test}
    - {thermal: 5, satellite: 0, split: train}
    - {thermal: 6, satellite: 0, split: val}
    - {thermal: 7, satellite: 0, split: val}
    - {thermal: 8, satellite: 0, split: val}

dji-day:
  <<: *satellite
  expected: {train: 19392}
  map_group: thermalmappingDJIDay
  maps:
    - {thermal: 0, satellite: 1, split: train}

bosonplus-day:
  <<: *satellite
  expected: {train: 50882, test: 4329}
  map_group: thermalmappingBosonplusDay
  maps:
    - {thermal: 0, satellite: 2, split: train}
    - {thermal: 1, satellite: 2, split: test}
    - {thermal: 2, satellite: 3, split: train}
    - {thermal: 3, satellite: 6, split: train}

bosonplus-night:
  <<: *satellite
  expected: {train: 50695, test: 10146}
  map_group: thermalmappingBosonplusNight
  maps:
    - {thermal: 0, satellite: 5, split: train}
    - {thermal: 1, satellite: 3, split: train}
    - {thermal: 2, satellite: 8, split: train}
    - {thermal: 3, satellite: 9, split: test}

caltech:
  url: https://github.com/aerorobotics/caltech-aerial-rgbt-dataset
  terms: *unchecked
  folders: caltech.*|labeled.rgbt.pairs
  expected: {train: 2282}
  parts:
    - {rgb: 'color/([^/]+)_eo-(\d+)', thermal: 'thermal8/([^/]+)_thermal-(\d+)'}

llvip:
  url: https://github.com/bupt-ai-cz/LLVIP
  terms: non-commercial; cite the dataset
  folders: llvip.*
  expected: {train: 12025, test: 3463}
  parts:
    - {rgb: 'visible/train/([^/]+)', thermal: 'infrared/train/([^/]+)'}
    - {rgb: 'visible/test/([^/]+)', thermal: 'infrared/test/([^/]+)', split: test}

nii-cu:
  url: https://www.nii-cu-multispectral.org/
  terms: *unchecked
  folders: nii.?cu.*
  expected: {train: 2653, test: 485}
  parts:
    - rgb: 4-channel/images/rgb/train/([^/]+)
      thermal: 4-channel/images/thermal/train/([^/]+)
    - rgb: 4-channel/images/rgb/val/([^/]+)
      thermal: 4-channel/images/thermal/val/([^/]+)
      split: test

aviid:
  url: https://github.com/silver-hzh/Averial-visible-to-infrared-image-translation
  terms: *unchecked
  folders: aviid.*
  expected: {train: 2412, test: 804}
  parts:
    - {rgb: 'trainA/([^/]+)', thermal: 'trainB/([^/]+)'}
    - {rgb: 'testA/([^/]+)', thermal: 'testB/([^/]+)', split: test}

m3fd:
  url: https://github.com/JinyuanLiu-CV/TarDAL
  terms: *unchecked
  folders: m3fd(.detection)?|tardal.*
  expected: {train: 3360, test: 840}
  test_share: 0.2
  parts:
    # The download may also hold M3FD_Fusion, which repeats some of the pairs.
    - {rgb: '(?<!fusion/)Vis/([^/]+)', thermal: '(?<!fusion/)Ir/([^/]+)'}

freiburg-day: &freiburg
  url: http://thermal.cs.uni-freiburg.de/
  terms: *unchecked
  folders: freiburg.*
  expected: {train: 12168, test: 32}
  columns: [300, 1700]
  zero_is_invalid: true
  window: [21800, 25000]
  shard_folder: day
  parts:
    - rgb: train/([^/]*day[^/]*/[^/]+)/fl_rgb/fl_rgb_(\d+_\d+)
      thermal: train/([^/]*day[^/]*/[^/]+)/fl_ir_aligned/fl_ir_aligned_(\d+_\d+)
    # The thermal file's time lacks the last digit.
    - rgb: test/([^/]*day[^/]*)/ImagesRGB/fl_ir_aligned_(\d+_\d+)\d_rgb
      thermal: test/([^/]*day[^/]*)/ImagesIR/fl_ir_aligned_(\d+_\d+)_ir
      split: test

freiburg-night:
  <<: *freiburg
  expected: {train: 8683, test: 32}
  shard_folder: night
  parts:
    - rgb: train/([^/]*night[^/]*/[^/]+)/fl_rgb/fl_rgb_(\d+_\d+)
      thermal: train/([^/]*night[^/]*/[^/]+)/fl_ir_aligned/fl_ir_aligned_(\d+_\d+)
    - rgb: test/([^/]*night[^/]*)/ImagesRGB/fl_ir_aligned_(\d+_\d+)\d_rgb
      thermal: test/([^/]*night[^/]*)/ImagesIR/fl_ir_aligned_(\d+_\d+)_ir
      split: test

smod-day: &smod
  url: https://www.kaggle.com/datasets/zizhaochen6/sjtu-multispectral-object-detection-smod-dataset
  terms: *unchecked
  folders: .*smod.*
  expected: {train: 5378}
  shard_folder: day
  parts:
    - {rgb: 'day/([^/]+)_rgb', thermal: 'day/([^/]+)_tir'}

smod-night:
  <<: *smod
  expected: {train: 3298}
  shard_folder: night
  parts:
    - {rgb: 'night/([^/]+)_rgb', thermal: 'night/([^/]+)_tir'}

msrs:
  url: https://github.com/Linfeng-Tang/MSRS
  terms: *unchecked
  folders: msrs.*
  expected: {train: 1083, test: 361}
  parts:
    - {rgb: 'train/vi/([^/]+)', thermal: 'train/ir/([^/]+)'}
    - {rgb: 'test/vi/([^/]+)', thermal: 'test/ir/([^/]+)', split: test}

kaist:
  url: https://huggingface.co/datasets/richidubey/KAIST-Multispectral-Pedestrian-Detection-Dataset
  terms: *unchecked
  folders: kaist.*
  expected: {train: 8643}
  parts:
    - rgb: kaist_train/(set\d+/V\d+)/visible/([^/]+)
      thermal: kaist_train/(set\d+/V\d+)/lwir/([^/]+)

flir:
  url: https://github.com/CalayZhou/Multispectral-Pedestrian-Detection-Resource/issues/6
  terms: *unchecked
  folders: flir.*|align
  expected: {train: 4129, test: 1013}
  parts:
    - &flir
      rgb: JPEGImages/(FLIR_\d+)_RGB
      thermal: JPEGImages/(FLIR_\d+)_PreviewData
      list_file: align_train.txt
    - {<<: *flir, list_file: align_validation.txt, split: test}
