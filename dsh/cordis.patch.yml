- insert:
    - id: soluna
      name: soluna-dsh
