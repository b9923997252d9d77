"""LLaMA-Factory's own settings: the fields of the training dataclasses in src/llamafactory/hparams/, 0.8.3 to 0.9.5.

Those under 0.9.6 are from its main branch, which most people install.
"""

from __future__ import annotations

from functools import cache

from analyzer.files import Workspace
from analyzer.frameworks.trainer.flag_table import FlagTable, History, flag_table
from analyzer.python.own_copy import declared_fields
from analyzer.settings.flags import Arity

PACKAGE = "llamafactory"
_ADDED = {
    "0": "adapter_folder adapter_name_or_path additional_target badam_mask_mode badam_mode badam_start_block "
    "badam_switch_interval badam_switch_mode badam_update_ratio badam_verbose buffer_size cache_dir "
    "compute_accuracy create_new_adapter cutoff_len dataset dataset_dir default_system "
    "disable_gradient_checkpointing do_sample double_quantization dpo_label_smoothing eval_dataset "
    "eval_num_beams export_device export_dir export_hub_model_id export_legacy_format export_quantization_bit "
    "export_quantization_dataset export_quantization_maxlen export_quantization_nsamples export_size "
    "finetuning_type flash_attn freeze_extra_modules freeze_trainable_layers freeze_trainable_modules "
    "freeze_vision_tower galore_layerwise galore_proj_type galore_rank galore_scale galore_target "
    "galore_update_interval hf_hub_token ignore_pad_token_for_loss infer_backend infer_dtype interleave_probs "
    "kto_chosen_weight kto_rejected_weight length_penalty lora_alpha lora_dropout lora_rank lora_target "
    "loraplus_lr_embedding loraplus_lr_ratio low_cpu_mem_usage mask_history max_length max_new_tokens "
    "max_samples mix_strategy mixture_of_depths model_name_or_path model_revision moe_aux_loss_coef "
    "ms_hub_token neat_packing new_special_tokens num_beams offload_folder overwrite_cache packing "
    "pissa_convert pissa_init pissa_iter plot_loss ppo_buffer_size ppo_epochs ppo_score_norm ppo_target "
    "ppo_whiten_rewards pref_beta pref_ftx pref_loss preprocessing_num_workers print_param_status pure_bf16 "
    "quantization_bit quantization_device_map quantization_method quantization_type ref_model "
    "ref_model_adapters ref_model_quantization_bit repetition_penalty resize_vocab reward_model "
    "reward_model_adapters reward_model_quantization_bit reward_model_type rope_scaling shift_attn "
    "simpo_gamma split_special_tokens stage streaming temperature template tokenized_path tool_format top_k "
    "top_p train_from_scratch train_mm_proj_only train_on_prompt upcast_layernorm upcast_lmhead_output "
    "use_badam use_cache use_dora use_fast_tokenizer use_galore use_llama_pro use_rslora use_unsloth val_size "
    "visual_inputs vllm_enforce_eager vllm_gpu_util vllm_max_lora_rank vllm_maxlen",
    "0.9.0": "enable_liger_kernel image_resolution preprocessing_batch_size use_adam_mini use_unsloth_gc video_fps "
    "video_maxlen video_resolution",
    "0.9.1": "image_dir include_effective_tokens_per_second om_hub_token vllm_config",
    "0.9.2": "apollo_layerwise apollo_proj apollo_proj_type apollo_rank apollo_scale apollo_scale_front "
    "apollo_scale_type apollo_target apollo_update_interval disable_shuffling freeze_language_model "
    "freeze_multi_modal_projector image_max_pixels image_min_pixels media_dir placement_strategy "
    "ray_num_workers ray_run_name ray_storage_path resources_per_worker skip_special_tokens swanlab_api_key "
    "swanlab_logdir swanlab_mode swanlab_project swanlab_run_name swanlab_workspace trust_remote_code "
    "use_apollo use_reentrant_gc use_swanlab video_max_pixels video_min_pixels",
    "0.9.3": "add_special_tokens add_tokens audio_sampling_rate crop_to_patches data_shared_file_system "
    "early_stopping_steps enable_thinking eval_on_each_dataset image_do_pan_and_scan ld_alpha ray_init_kwargs "
    "ray_storage_filesystem sglang_config sglang_lora_backend sglang_maxlen sglang_mem_fraction "
    "sglang_tp_size swanlab_lark_secret swanlab_lark_webhook_url use_audio_in_video use_muon",
    "0.9.4": "chunk_size cpu_infer fp8 fp8_backend fp8_enable_fsdp_float8_all_gather init_special_tokens "
    "kt_force_think kt_maxlen kt_mode kt_optimize_rule kt_use_cuda_graph mode module_dropout "
    "new_special_tokens_config oft_block_size oft_rank oft_target overwrite_output_dir pref_bco_weight "
    "use_dft_loss use_kt use_kv_cache use_mca use_v1_kernels",
    "0.9.5": "asft_alpha eaft_alpha enable_torch_profiler hyper_parallel_args kt_expert_checkpoint_path "
    "kt_lora_expert_intermediate_size kt_lora_expert_num kt_use_lora_experts kt_weight_path master_addr "
    "master_port preserve_thinking profile_modules profiler_active_steps profiler_output_dir "
    "profiler_profile_memory profiler_record_shapes profiler_repeat profiler_wait_steps profiler_warmup_steps "
    "profiler_with_stack use_asft_loss use_eaft_loss use_hyper_parallel",
    "0.9.6": "account_for_embedding_in_pipeline_split account_for_loss_in_pipeline_split apply_rope_fusion "
    "bias_activation_fusion calculate_per_token_loss context_parallel_size cross_entropy_loss_fusion "
    "expert_model_parallel_size export_hf_on_finish extra_config hyper_parallel_cp_size kt_cpu_activation "
    "kt_non_expert_weight_path masked_softmax_fusion megatron_pretrained_checkpoint mixed_precision "
    "moe_grouped_gemm moe_token_dispatcher_type overlap_grad_reduce overlap_param_gather "
    "pipeline_model_parallel_size recompute_granularity recompute_method recompute_num_layers "
    "sequence_parallel tensor_model_parallel_size use_distributed_optimizer use_megatron_bridge "
    "use_packed_sequences virtual_pipeline_model_parallel_size",
}
_REMOVED = {
    "0.9.0": "visual_inputs",
    "0.9.2": "image_dir image_resolution train_mm_proj_only video_resolution",
    "0.9.3": "new_special_tokens",
    "0.9.4": "use_cache",
    "0.9.5": "chunk_size cpu_infer kt_force_think kt_maxlen kt_mode kt_optimize_rule kt_use_cuda_graph mode "
    "placement_strategy ray_run_name ray_storage_filesystem ray_storage_path resources_per_worker",
}
_KINDS = {"max_samples": "int", "cutoff_len": "int", "val_size": "float"}


def declared_keys(workspace: Workspace) -> set[str]:
    """The settings of the project's own copy of LLaMA-Factory, less those whose values are checked."""
    return declared_fields(workspace, "src/llamafactory/hparams") - _KINDS.keys()


@cache
def key_table() -> FlagTable:
    """Its settings together with Trainer's."""
    stock = flag_table("Seq2SeqTrainingArguments")
    histories, arities = dict(stock.histories), dict(stock.arities)
    removed = {key: release for release, keys in _REMOVED.items() for key in keys.split()}
    for release, keys in _ADDED.items():
        for key in keys.split():
            changes: list[tuple[str, str | None]] = [(release, _KINDS.get(key, "str"))]
            changes += [(removed[key], None)] if key in removed else []
            histories[key] = [*histories.get(key, ()), History(PACKAGE, changes)]
            arities.setdefault(key, Arity.ONE if key in _KINDS else Arity.OPTIONAL)
    return FlagTable(histories, arities)
