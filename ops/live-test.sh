#!/bin/sh
# Runs tests/models/live_ollama.py against a real Ollama with SmolLM2-135M-Instruct.
# Run it from the repository's root, with the project's Python first on PATH.
# The first run installs about 650 MB under .tools/live. Arguments go to pytest.
set -eu

live="$PWD/.tools/live"
ollama="$live/ollama/bin/ollama"
mkdir -p "$live/home"

if [ ! -x "$ollama" ]; then
  command -v micromamba >/dev/null || {
    echo "micromamba is not on PATH. Install it: the live test gets Ollama from conda-forge." >&2
    exit 2
  }
  echo "Installing Ollama into $live/ollama."
  micromamba create -q -y -p "$live/ollama" -c conda-forge --override-channels 'ollama=0.24.0=cpu*'
fi

# The Modelfile is written last, so that a broken download is taken up again.
if [ ! -f "$live/smol/Modelfile" ]; then
  echo "Downloading SmolLM2-135M-Instruct into $live/smol."
  python -m venv "$live/hub"
  "$live/hub/bin/pip" install -q --disable-pip-version-check huggingface_hub
  "$live/hub/bin/hf" download --quiet --local-dir "$live/smol" HuggingFaceTB/SmolLM2-135M-Instruct \
    config.json generation_config.json model.safetensors \
    special_tokens_map.json tokenizer.json tokenizer_config.json
  cat >"$live/smol/Modelfile" <<'MODELFILE'
FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_thread 1
PARAMETER temperature 0
MODELFILE
fi

port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
# A home of its own keeps the user's Ollama models and keys out of reach.
own_home="HOME=$live/home"
export OLLAMA_HOST="127.0.0.1:$port" OLLAMA_MODELS="$live/models" OLLAMA_NO_CLOUD=1
export OLLAMA_CONTEXT_LENGTH=512 # Small, so that the tests can overflow it quickly.
env "$own_home" "$ollama" serve >"$live/ollama.log" 2>&1 &
server=$!
trap 'kill "$server" 2>/dev/null; wait "$server" || true' EXIT
trap 'exit 130' INT TERM

tries=0
until env "$own_home" "$ollama" list >/dev/null 2>&1; do
  if [ $((tries += 1)) -gt 60 ]; then
    echo "Ollama did not start. See $live/ollama.log." >&2
    exit 2
  fi
  sleep 1
done
env "$own_home" "$ollama" show smol >/dev/null 2>&1 ||
  (cd "$live/smol" && env "$own_home" "$ollama" create smol -f Modelfile >>"$live/ollama.log" 2>&1) || {
  echo "Ollama could not import the model. See $live/ollama.log." >&2
  exit 2
}

LIVE_OLLAMA_URL="http://$OLLAMA_HOST" python -m pytest -q tests/models/live_ollama.py "$@"
