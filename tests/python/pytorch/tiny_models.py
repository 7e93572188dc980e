"""Models of other libraries, as small as they can be made."""

import transformers


def tiny(model_type):
    """A language model with two layers and a vocabulary of 64."""
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=64,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        head_dim=16,
        pad_token_id=0,
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()
