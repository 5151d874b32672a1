#!/usr/bin/env bash
# Each harness under each policy, on the household's test tasks. Run it in an empty folder.
set -euo pipefail
here=$(dirname "$0")
home=$here/../examples/household
base=local:HuggingFaceTB/SmolLM2-135M-Instruct
tasks=(--tasks "$home/tasks.jsonl" --sandbox jail)

for harness in household bare; do
  python "$home/teach.py" "$home/$harness.hdsl"
  hdsl train sft "$home/$harness.hdsl" -o "sft-$harness" --model "$base"
done
hdsl probe "$home/household.hdsl" --against "$home/bare.hdsl" "${tasks[@]}" --split test \
  --model "$base" --model local:sft-bare --model local:sft-household
python "$here/control.py" "$home/household.hdsl" "$home/tasks.jsonl"

hdsl train grpo "$home/household.hdsl" "${tasks[@]}" -o grpo --model local:sft-household \
  --updates 6 --batch 2 --rate 0.0003
hdsl memory import "$home/household.hdsl" grpo/experience.jsonl --replace
hdsl probe "$home/household.hdsl" "${tasks[@]}" --split test --model local:grpo
