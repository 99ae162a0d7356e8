from tests.support.sketch import block, fork, loop, workflow
from workflow_copilot.workflow.views.block_graph import mermaid

A, B, C, D = (block(label, wait_sec=seconds) for seconds, label in enumerate("abcd", 1))


def test_a_graph_shows_run_order_loops_and_changes():
    before = workflow(A, B, D)
    inner = loop("l", "x", block("a", next_block_label="c"), C)
    after = workflow(fork("f", "{{ x > 1 }}", "b", None, next_block_label="l"), B, inner)
    assert mermaid(after, before).splitlines()[:-3] == [
        "flowchart TD",
        '  b0{"f<br/>conditional, added"}',
        "  class b0 added",
        '  b1["b<br/>wait"]',
        '  subgraph b2["l: for_loop, added"]',
        '    b3["a<br/>wait, moved, changed"]',
        "    class b3 changed",
        '    b4["c<br/>wait, added"]',
        "    class b4 added",
        "    b3 --> b4",
        "  end",
        "  class b2 added",
        '  b0 -->|"#123;#123; x #62; 1 #125;#125;"| b1',
        '  b0 -->|"otherwise"| b2',
        "  b1 --> b2",
        '  r0["d<br/>removed"]',
        "  class r0 removed",
    ]


def test_labels_stay_text_in_a_graph():
    chart = mermaid(workflow(block('"]\nclick b0 <img> `x` %%{a}%% __b__ #1;')))
    assert chart.splitlines()[1:] == [
        '  b0["#34;#93; click b0 #60;img#62; #96;x#96; '
        '#37;#37;#123;a#125;#37;#37; #95;#95;b#95;#95; #35;1#59;<br/>wait"]'
    ]
    assert '"direction#32;TB<br/>wait"' in mermaid(workflow(block("direction TB")))


def test_a_graph_shows_a_branch_that_ends_the_run_and_a_link_to_nowhere():
    chart = mermaid(workflow(fork("f", "x", "a", None), block("a", next_block_label="gone")))
    assert 'b0 -->|"otherwise"| b0_end(["end"])' in chart
    assert 'b1 -.-x b1_0(["gone<br/>not a block"])' in chart
