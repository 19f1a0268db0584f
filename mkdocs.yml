site_name: jaxvision
site_description: Object detection, face recognition and neural style transfer in functional JAX
strict: true
theme: readthedocs
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks.py]
            heading_level: 3
            members_order: __all__
            show_source: false
            show_signature_annotations: true
            separate_signature: true
            show_root_toc_entry: false

nav:
  - index.md
  - Tasks:
      - detection.md
      - faces.md
      - landmarks.md
      - style.md
  - Using it:
      - models.md
      - data.md
      - training.md
      - accelerators.md
      - exchange.md
      - pytorch.md
  - For study:
      - ideas.md
      - localizer.md
      - sliding-windows.md
      - rcnn.md
  - Reference:
      - performance.md
      - reliability.md
      - architecture.md
      - extending.md
      - api.md
