format: jb-book
root: book/intro
parts:
  - caption: The cascade
    chapters:
      - file: book/cascade/process
      - file: book/cascade/plant-data
      - file: book/cascade/autoencoders
      - file: book/cascade/network
      - file: book/cascade/comparison
      - file: book/cascade/ablations
      - file: book/cascade/hybrid
      - file: book/cascade/records
      - file: book/cascade/sizing
      - file: book/cascade/dynamics
      - file: book/cascade/advice
  - caption: The photos
    chapters:
      - file: book/photos/solution-colour
      - file: book/photos/features
      - file: book/photos/selection
      - file: book/photos/network
      - file: book/photos/comparison
      - file: book/photos/ablations
      - file: book/photos/sensor
      - file: book/photos/rig
  - caption: Closing the loop
    chapters:
      - file: book/control/readings
      - file: book/control/unsteady
      - file: book/control/loop
  - caption: Your own data
    chapters:
      - file: book/jobs/index
      - file: book/jobs/simulate
      - file: book/jobs/fit-cascade
      - file: book/jobs/fit-photos
      - file: book/jobs/recalibrate
      - file: book/jobs/predict
      - file: book/jobs/advise
  - caption: Reference
    chapters:
      - file: book/reference/claims
      - file: book/reference/outside
      - file: book/reference/speed
      - file: book/reference/formats
      - file: book/reference/api
      - file: book/reference/glossary
      - file: book/reference/bibliography
