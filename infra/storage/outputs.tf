output "url" {
  value = "s3://${aws_s3_bucket.data.bucket}"
}

output "role_arn" {
  description = "For cluster/service-account.yaml."
  value       = aws_iam_role.jobs.arn
}
