from analyzer.frameworks.verl.keys import held_in, load_table


def ppo_defaults(version):
    return {one.name: one.default for one in load_table("ppo").schema.declarations if held_in([one], version)}
