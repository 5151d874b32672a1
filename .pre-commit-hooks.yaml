- id: hdsl-check
  name: hdsl check
  entry: hdsl check
  language: python
  files: \.hdsl$
- id: hdsl-fmt
  name: hdsl fmt
  entry: hdsl fmt
  language: python
  files: \.hdsl$
- id: hdsl-test
  name: hdsl test
  entry: hdsl test
  language: python
  files: \.hdsl$
