title: Collect supplier prices
description: Read one of the supplier's price lists
workflow_definition:
  parameters:
    - {parameter_type: workflow, key: list, workflow_parameter_type: string}
  blocks:
    - block_type: extraction
      label: read_prices
      url: https://supplier.example/prices/{{ list }}
      data_extraction_goal: Read the table. Its columns are the product, its code and its price, in that order.
      data_schema:
        type: object
        properties:
          prices:
            type: array
            items:
              type: object
              properties:
                product: {type: string}
                code: {type: string}
                price: {type: string}
