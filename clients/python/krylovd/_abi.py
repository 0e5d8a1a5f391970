"""krylovd.h, restated for ctypes under the header's own names. A test compares every layout with the compiler's."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any

KD_OK, KD_NOT_CONVERGED = 0, 1
KD_CSR, KD_BSR, KD_COO = 0, 1, 2
KD_ROW_MAJOR, KD_COLUMN_MAJOR = 0, 1
KD_INT32, KD_INT64 = 0, 1
KD_FP64, KD_FP32, KD_COMPLEX_FP64, KD_COMPLEX_FP32 = 0, 1, 2, 3
KD_GAUSS, KD_GAUSS_LOBATTO = 0, 1
KD_INTERPOLATE, KD_GRADIENT, KD_WEIGHTS = 0, 1, 2
KD_LARGEST_BASIS = 32


class kd_member(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("group", c_char_p),
        ("number", c_int32),
        ("count", c_int32),
        ("first_row", c_int64),
        ("rows", c_int64),
    )


class kd_matrix_desc(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("format", c_int),
        ("index_type", c_int),
        ("value_type", c_int),
        ("block_layout", c_int),
        ("index_base", c_int32),
        ("block_size", c_int32),
        ("rows", c_int64),
        ("entries", c_int64),
        ("row_index", c_void_p),
        ("column_index", c_void_p),
        ("values", c_void_p),
        ("variable_block_count", c_int64),
        ("variable_block_sizes", c_void_p),
        ("row_range_count", c_int64),
        ("row_ranges", c_void_p),
        ("member", POINTER(kd_member)),
    )


class kd_null_space_desc(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("value_type", c_int),
        ("constants", c_int32),
        ("transposed", c_int32),
        ("count", c_int64),
        ("vectors", c_void_p),
    )


class kd_cpr_weights_desc(Structure):
    _fields_ = (("struct_size", c_size_t), ("value_type", c_int), ("count", c_int64), ("weights", c_void_p))


class kd_wells_desc(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("index_type", c_int),
        ("value_type", c_int),
        ("block_layout", c_int),
        ("count", c_int64),
        *((name, c_void_p) for name in ("sizes", "perforation_counts", "cells", "b", "c", "d")),
    )


class kd_result(Structure):
    _fields_ = (
        ("converged", c_int32),
        ("reason", c_char_p),
        ("iterations", c_int64),
        ("residual_norm", c_double),
        ("relative_residual", c_double),
        ("history_length", c_int64),
        ("history", POINTER(c_double)),
    )


class kd_report(Structure):
    _fields_ = (
        ("converged", c_int32),
        ("reason", c_char_p),
        ("iterations", c_int64),
        ("relative_residual", c_double),
        ("result_count", c_int64),
        ("results", POINTER(POINTER(kd_result))),
        ("method", c_char_p),
        ("pc", c_char_p),
        ("device", c_char_p),
        ("kernels", c_char_p),
        ("ranks", c_int32),
        ("pc_reused", c_int32),
        ("pc_stale", c_int32),
        ("analyses", c_int64),
        ("device_bytes", c_int64),
        ("upload_seconds", c_double),
        ("assembly_seconds", c_double),
        ("analysis_seconds", c_double),
        ("setup_seconds", c_double),
        ("solve_seconds", c_double),
        ("total_seconds", c_double),
        ("note_count", c_int64),
        ("notes", POINTER(c_char_p)),
        ("halo_rows", c_int64),
        ("halo_neighbours", c_int64),
        ("amg_levels", c_int64),
        ("amg_operator_complexity", c_double),
        ("cpr_pressure_index", c_int64),
        ("view", c_char_p),
    )


class kd_progress(Structure):
    _fields_ = (
        ("phase", c_char_p),
        ("done", c_int64),
        ("total", c_int64),
        ("iteration", c_int64),
        ("relative_residual", c_double),
    )


class kd_solve_desc(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("value_type", c_int),
        ("columns", c_int64),
        ("b", c_void_p),
        ("guess", c_void_p),
        ("x", c_void_p),
        ("preconditioner_source", c_void_p),
    )


class kd_dense_desc(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("value_type", c_int),
        ("layout", c_int),
        ("rows", c_int64),
        ("columns", c_int64),
        ("leading_dimension", c_int64),
        ("values", c_void_p),
        ("resident", c_void_p),
        ("index_base", c_int32),
    )


class kd_basis(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *((name, c_int32) for name in ("dimension", "nodes", "points")),
        ("quadrature", c_int),
        *((name, c_void_p) for name in ("interpolation", "gradient", "weights")),
    )


class kd_basis_batch(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("action", c_int),
        ("transposed", c_int32),
        ("elements", c_int64),
        ("components", c_int64),
        ("input", c_void_p),
        ("output", c_void_p),
    )


class kd_coefficients(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("mass", c_double),
        ("diffusion", c_double),
        ("mass_at_points", c_void_p),
        ("diffusion_at_points", c_void_p),
    )


class kd_operator_desc(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("basis", POINTER(kd_basis)),
        ("coefficients", POINTER(kd_coefficients)),
        ("index_type", c_int),
        ("index_base", c_int32),
        ("elements", c_int64),
        ("nodes", c_int64),
        ("connectivity", c_void_p),
        ("coordinates", c_void_p),
        ("dirichlet_count", c_int64),
        ("dirichlet_nodes", c_void_p),
    )


class kd_matrix_info(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("id", c_int64),
        ("type", c_char_p),
        ("rows", c_int64),
        ("columns", c_int64),
        ("entries", c_int64),
        ("block_size", c_int32),
        ("value_type", c_int),
        ("ranks", c_int32),
        ("device", c_char_p),
        ("options", c_char_p),
        ("kept_time", c_double),
    )


class kd_matrix_list(Structure):
    _fields_ = (
        ("count", c_int64),
        ("items", POINTER(POINTER(kd_matrix_info))),
        ("damaged_files", c_int64),
    )


class kd_job_info(Structure):
    _fields_ = (
        ("id", c_int64),
        ("kind", c_char_p),
        ("matrix", c_char_p),
        ("options", c_char_p),
        ("state", c_char_p),
        ("ended", c_int32),
        ("status", c_int),
        ("message", c_char_p),
        ("reason", c_char_p),
        ("iterations", c_int64),
        ("relative_residual", c_double),
        ("accepted_time", c_double),
        ("ended_time", c_double),
        ("result_rows", c_int64),
        ("result_columns", c_int64),
        ("result_bytes", c_int64),
        ("value_type", c_int),
    )


class kd_job_list(Structure):
    _fields_ = (
        ("count", c_int64),
        ("items", POINTER(POINTER(kd_job_info))),
        ("damaged_files", c_int64),
    )


class kd_dump(Structure):
    _fields_ = (
        ("rows", c_int64),
        ("blocks", c_int64),
        ("block_size", c_int32),
        ("value_type", c_int),
        ("row_start", POINTER(c_int64)),
        ("column", POINTER(c_int64)),
        ("values", POINTER(c_double)),
        ("b", POINTER(c_double)),
        ("is_partial", c_int32),
    )


class kd_measurement(Structure):
    _fields_ = (("name", c_char_p), ("seconds", c_double), ("bytes", c_double), ("error", c_double))


class kd_measurements(Structure):
    _fields_ = (("count", c_int64), ("items", POINTER(POINTER(kd_measurement))))


class kd_device(Structure):
    _fields_ = (
        ("rank", c_int32),
        ("host", c_char_p),
        ("kind", c_char_p),
        ("name", c_char_p),
        ("fallback", c_char_p),
        ("gpu_id", c_int32),
        ("memory_bytes", c_int64),
        ("shared_memory_per_block", c_int64),
        ("host_bytes_held", c_int64),
        ("gpu_bytes_held", c_int64),
    )


class kd_server_info(Structure):
    _fields_ = (
        ("version", c_char_p),
        ("address", c_char_p),
        ("activity", c_char_p),
        ("instance", c_uint64),
        ("uptime_seconds", c_double),
        ("clients", c_int64),
        ("matrices", c_int64),
        ("queued_requests", c_int64),
        ("finished_solves", c_int64),
        ("device_bytes", c_int64),
        ("ranks", c_int32),
        ("devices", POINTER(POINTER(kd_device))),
        ("streamed_bytes", c_int64),
        ("relayed_bytes", c_int64),
        ("shared_bytes", c_int64),
        ("user", c_char_p),
        ("is_admin", c_int32),
        ("draining", c_int32),
        ("unfetched_results", c_int64),
    )


class kd_key(Structure):
    _fields_ = (("path", c_char_p), ("public_path", c_char_p), ("user", c_char_p), ("public_key", c_char_p))


kd_progress_fn = CFUNCTYPE(c_int, py_object, POINTER(kd_progress))

_handle, _out_handle = c_void_p, POINTER(c_void_p)
_out_report = POINTER(POINTER(kd_report))
_dense = POINTER(kd_dense_desc)
_out_measurements = POINTER(POINTER(kd_measurements))
_out_server_info = POINTER(POINTER(kd_server_info))

# The result's type, then the arguments'.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "kd_last_error": (c_char_p,),
    "kd_status_name": (c_char_p, c_int),
    "kd_version": (c_char_p,),
    "kd_connect": (c_int, c_char_p, c_char_p, _out_handle),
    "kd_disconnect": (None, _out_handle),
    "kd_client_address": (c_char_p, _handle),
    "kd_buffer_create": (c_int, _handle, c_size_t, _out_handle),
    "kd_buffer_data": (c_void_p, _handle),
    "kd_buffer_is_shared": (c_int, _handle),
    "kd_buffer_free": (None, _out_handle),
    "kd_matrix_create": (c_int, _handle, POINTER(kd_matrix_desc), c_char_p, _out_handle),
    "kd_matrix_update": (c_int, _handle, c_void_p, c_int64),
    "kd_matrix_release": (None, _out_handle),
    "kd_matrix_set_null_space": (c_int, _handle, POINTER(kd_null_space_desc)),
    "kd_matrix_set_cpr_weights": (c_int, _handle, POINTER(kd_cpr_weights_desc)),
    "kd_matrix_set_wells": (c_int, _handle, POINTER(kd_wells_desc)),
    "kd_report_free": (None, _out_report),
    "kd_set_progress": (None, _handle, kd_progress_fn, py_object),
    "kd_solve_with": (c_int, _handle, POINTER(kd_solve_desc), c_char_p, _out_report),
    "kd_dense_create": (c_int, _handle, _dense, c_char_p, _out_handle),
    "kd_dense_update": (c_int, _handle, _dense),
    "kd_dense_download": (c_int, _handle, _dense),
    "kd_dense_factor": (c_int, _handle, c_char_p, _out_report),
    "kd_dense_solve": (c_int, _handle, _dense, _dense, c_char_p, _out_report),
    "kd_least_squares": (c_int, _handle, _dense, _dense, c_char_p, _out_report),
    "kd_rectangular_create": (c_int, _handle, POINTER(kd_matrix_desc), c_int64, c_char_p, _out_handle),
    "kd_multiply": (c_int, c_double, _handle, _dense, c_double, _dense, c_char_p, _out_report),
    "kd_submit_dense_update": (c_int, _handle, _dense, _out_handle),
    "kd_submit_dense_solve": (c_int, _handle, _dense, _dense, c_char_p, _out_handle),
    "kd_submit_least_squares": (c_int, _handle, _dense, _dense, c_char_p, _out_handle),
    "kd_submit_multiply": (c_int, c_double, _handle, _dense, c_double, _dense, c_char_p, _out_handle),
    "kd_submit_create": (c_int, _handle, POINTER(kd_matrix_desc), c_char_p, _out_handle, _out_handle),
    "kd_submit_update": (c_int, _handle, c_void_p, c_int64, _out_handle),
    "kd_submit_null_space": (c_int, _handle, POINTER(kd_null_space_desc), _out_handle),
    "kd_submit_cpr_weights": (c_int, _handle, POINTER(kd_cpr_weights_desc), _out_handle),
    "kd_submit_wells": (c_int, _handle, POINTER(kd_wells_desc), _out_handle),
    "kd_submit_solve": (c_int, _handle, POINTER(kd_solve_desc), c_char_p, _out_handle),
    "kd_request_wait": (c_int, _handle, c_double),
    "kd_request_cancel": (None, _handle),
    "kd_request_finish": (c_int, _out_handle, _out_report),
    "kd_basis_lagrange": (c_int, c_int32, c_int32, c_int, *[c_void_p] * 5),
    "kd_basis_apply": (c_int, _handle, POINTER(kd_basis), POINTER(kd_basis_batch), c_char_p),
    "kd_operator_create": (c_int, _handle, POINTER(kd_operator_desc), c_char_p, _out_handle),
    "kd_operator_update": (c_int, _handle, POINTER(kd_coefficients)),
    "kd_operator_apply": (c_int, _handle, c_int64, c_void_p, c_void_p),
    "kd_submit_operator_create": (c_int, _handle, POINTER(kd_operator_desc), c_char_p, _out_handle, _out_handle),
    "kd_submit_operator_update": (c_int, _handle, POINTER(kd_coefficients), _out_handle),
    "kd_matrix_keep": (c_int, _handle, c_char_p, POINTER(kd_matrix_desc), c_char_p, _out_handle),
    "kd_matrix_open": (c_int, _handle, c_char_p, _out_handle),
    "kd_matrix_remove": (c_int, _handle, c_char_p),
    "kd_list_matrices": (c_int, _handle, POINTER(POINTER(kd_matrix_list))),
    "kd_matrix_list_free": (None, POINTER(POINTER(kd_matrix_list))),
    "kd_matrix_get_info": (c_int, _handle, POINTER(POINTER(kd_matrix_info))),
    "kd_matrix_info_free": (None, POINTER(POINTER(kd_matrix_info))),
    "kd_matrix_dump": (c_int, _handle, POINTER(POINTER(kd_dump))),
    "kd_dump_free": (None, POINTER(POINTER(kd_dump))),
    "kd_job_submit": (c_int, _handle, POINTER(kd_solve_desc), c_char_p, POINTER(c_int64)),
    "kd_list_jobs": (c_int, _handle, POINTER(POINTER(kd_job_list))),
    "kd_job_list_free": (None, POINTER(POINTER(kd_job_list))),
    "kd_job_wait": (c_int, _handle, c_int64, c_double, POINTER(POINTER(kd_job_info))),
    "kd_job_info_free": (None, POINTER(POINTER(kd_job_info))),
    "kd_job_fetch": (c_int, _handle, c_int64, c_void_p, c_size_t, _out_report),
    "kd_job_cancel": (c_int, _handle, c_int64),
    "kd_job_remove": (c_int, _handle, c_int64),
    "kd_measure": (c_int, _handle, c_char_p, _out_measurements),
    "kd_measurements_free": (None, _out_measurements),
    "kd_server_status": (c_int, _handle, _out_server_info),
    "kd_server_info_free": (None, _out_server_info),
    "kd_server_stop": (c_int, _handle),
    "kd_server_drain": (c_int, _handle),
    "kd_key_create": (c_int, c_char_p, c_char_p, c_int, POINTER(POINTER(kd_key))),
    "kd_key_free": (None, POINTER(POINTER(kd_key))),
}
