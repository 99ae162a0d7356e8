title: Competitor prices
proxy_location: RESIDENTIAL
workflow_definition:
  parameters:
    - {parameter_type: workflow, key: product_urls, workflow_parameter_type: json,
       default_value: ['https://voltmart.example/p/1188', 'https://voltmart.example/p/2051']}
  blocks:
    - {block_type: goto_url, label: open_shop, url: 'https://voltmart.example'}  # sets their region cookie
    - block_type: for_loop
      label: each_product
      loop_over_parameter_key: product_urls
      loop_blocks:
        - {block_type: goto_url, label: open_product, url: '{{ current_value }}'}
        - {block_type: extraction, label: read_price, data_extraction_goal: Read the product's name and price.,
           data_schema: {type: object, properties: {name: {type: string}, price: {type: number}}}}
        - {block_type: http_request, label: save_price, method: POST, url: 'https://pricing.ampere.example/observations',
           body: {url: '{{ current_value }}', price: '{{ read_price_output.extracted_information.price | json }}'}}
