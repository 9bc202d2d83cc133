"""The ATen operators that each kind of GPU lacks. scripts/missing-operators writes this file; do not edit it."""

TORCH_VERSION = (2, 14)
MISSING_OPERATORS = {
    "mps": frozenset(
        """
        _adaptive_avg_pool3d _adaptive_avg_pool3d_backward _add_relu _add_relu_ _addmm_activation _aminmax
        _convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo _convert_weight_to_int4pack_for_cpu
        _dyn_quant_matmul_4bit _dyn_quant_pack_4bit_weight _empty_affine_quantized _empty_per_channel_affine_quantized
        _fake_quantize_learnable_per_channel_affine _fake_quantize_learnable_per_channel_affine_backward
        _fake_quantize_learnable_per_tensor_affine _fake_quantize_learnable_per_tensor_affine_backward
        _fake_quantize_per_tensor_affine_cachemask_tensor_qparams _foobar _functional_assert_async _fused_adagrad_
        _fused_moving_avg_obs_fq_helper _fused_sdp_choice _int_mm _jagged_to_padded_dense_forward _linalg_eigvals
        _make_dep_token _make_per_channel_quantized_tensor _make_per_tensor_quantized_tensor _masked_softmax
        _masked_softmax_backward _native_multi_head_attention _nested_compute_contiguous_strides_offsets
        _nested_from_padded _nested_tensor_from_mask _nested_tensor_from_mask_left_aligned _nested_view_from_buffer
        _padded_dense_to_jagged_forward _pdist_backward _pdist_forward _philox_key_fold_in _philox_key_split
        _philox_normal_ _philox_uniform_ _scaled_dot_product_flash_attention_for_cpu
        _scaled_dot_product_flash_attention_for_cpu_backward _scaled_mm _scaled_mm_v2 _segment_reduce_backward
        _slow_conv2d_backward _spdiags _test_functorch_fallback _test_optional_filled_intlist _test_optional_floatlist
        _test_optional_intlist _to_sparse_bsc _to_sparse_bsr _to_sparse_csc _to_sparse_csr _transform_bias_rescale_qkv
        _transformer_encoder_layer_fwd _upsample_lanczos2d_aa _upsample_lanczos2d_aa_backward
        _validate_compressed_sparse_indices _weight_int4pack_mm_for_cpu adaptive_avg_pool3d adaptive_avg_pool3d_backward
        adaptive_max_pool3d adaptive_max_pool3d_backward batch_norm_update_stats channel_shuffle dequantize
        fake_quantize_per_channel_affine_cachemask fake_quantize_per_tensor_affine_cachemask fractional_max_pool2d
        fractional_max_pool2d_backward fractional_max_pool3d fractional_max_pool3d_backward frexp from_file
        glu_backward_jvp glu_jvp hash_tensor heaviside heaviside_ linalg_eig linalg_eigvals linalg_ldl_factor_ex
        linalg_ldl_solve linalg_matrix_sqrth logit_ logspace mkldnn_rnn_layer mkldnn_rnn_layer_backward mode
        multi_margin_loss multi_margin_loss_backward multilabel_margin_loss_backward multilabel_margin_loss_forward
        ormqr put_ quantize_per_channel quantize_per_tensor quantize_per_tensor_dynamic rrelu_with_noise
        rrelu_with_noise_ segment_reduce slow_conv3d_forward slow_conv_dilated2d slow_conv_dilated3d
        slow_conv_transpose2d slow_conv_transpose3d special_airy_ai special_laguerre_polynomial_l
        special_legendre_polynomial_p special_log_ndtr special_ndtri sspaddmm take to_mkldnn
        """.split()
    ),
    "cuda": frozenset(
        """
        _add_relu _add_relu_ _convert_weight_to_int4pack_for_cpu _dyn_quant_matmul_4bit _dyn_quant_pack_4bit_weight
        _empty_affine_quantized _empty_per_channel_affine_quantized _foobar _functional_assert_async
        _histogramdd_bin_edges _histogramdd_from_bin_cts _histogramdd_from_bin_tensors _make_dep_token
        _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention_for_cpu_backward _spdiags
        _test_functorch_fallback _test_optional_filled_intlist _test_optional_floatlist _test_optional_intlist
        _upsample_lanczos2d_aa _upsample_lanczos2d_aa_backward _weight_int4pack_mm_for_cpu from_file histogram
        mkldnn_rnn_layer mkldnn_rnn_layer_backward slow_conv3d_forward to_mkldnn
        """.split()
    ),
}
