format: jb-book
root: book/intro
parts:
  - caption: The plant
    chapters:
      - file: book/cascade/process
  - caption: "The cascade paper: SAE-MBDFFN"
    chapters:
      - file: book/cascade/plant-data
      - file: book/cascade/autoencoders
      - file: book/cascade/network
      - file: book/cascade/comparison
      - file: book/cascade/ablations
  - caption: Beyond the cascade paper
    chapters:
      - file: book/cascade/hybrid
      - file: book/cascade/records
      - file: book/cascade/sizing
      - file: book/cascade/dynamics
      - file: book/cascade/advice
  - caption: "The photo paper: MRAB-CNN"
    chapters:
      - file: book/photos/solution-colour
      - file: book/photos/features
      - file: book/photos/selection
      - file: book/photos/network
      - file: book/photos/comparison
      - file: book/photos/ablations
  - caption: Beyond the photo paper
    chapters:
      - file: book/photos/sensor
      - file: book/photos/ordinary-bench
      - file: book/photos/rig
  - caption: Closing the loop
    chapters:
      - file: book/control/readings
      - file: book/control/unsteady
      - file: book/control/estimation
      - file: book/control/loop
  - caption: Your own data
    chapters:
      - file: book/jobs/index
      - file: book/jobs/design
      - file: book/jobs/simulate
      - file: book/jobs/track
      - file: book/jobs/fit-cascade
      - file: book/jobs/advise
      - file: book/jobs/fit-photos
      - file: book/jobs/recalibrate
      - file: book/jobs/predict
  - caption: Reference
    chapters:
      - file: book/reference/claims
      - file: book/reference/outside
      - file: book/reference/speed
      - file: book/reference/formats
      - file: book/reference/photos
      - file: book/reference/model-files
      - file: book/reference/api
      - file: book/reference/glossary
      - file: book/reference/bibliography
